"""This folder is an nbgrader course: run nbgrader's commands here."""

from tensorglass import course

c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "compilers"

course.configure_nbgrader(c)
