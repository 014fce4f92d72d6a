"""Fill a course's `student` folder, for those who learn without a class.

python -m tensorglass.workbench.course.grading.student_versions COURSE_FOLDER
"""

import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from traitlets.config import Config

from tensorglass.runtime.core.errors import Error, FormatError
from tensorglass.runtime.core.files import write_bytes
from tensorglass.workbench.course.grading.config import configure_nbgrader


def student_versions(course: Path) -> dict[str, bytes]:
    """What `nbgrader generate_assignment` makes of each source notebook, by file name."""
    config = Config()
    configure_nbgrader(config)

    from nbgrader.converters import GenerateAssignment, NbGraderException
    from nbgrader.coursedir import CourseDirectory

    config.GenerateAssignment.no_database = True
    config.SaveCells.enabled = False
    with TemporaryDirectory() as release:
        folders = CourseDirectory(root=str(course.resolve()), assignment_id="*")
        folders.release_directory = release
        try:
            GenerateAssignment(coursedir=folders, config=config).start()
        except NbGraderException as error:
            raise FormatError(f"nbgrader cannot release {course / 'source'}: {error}") from None
        return {path.name: path.read_bytes() for path in sorted(Path(release).glob("*/*.ipynb"))}


def main() -> None:
    parser = ArgumentParser(description="Replace the notebooks in a course's student folder.")
    parser.add_argument("course", type=Path, help="the folder that holds `source`")
    course = parser.parse_args().course
    try:
        versions = student_versions(course)
        (course / "student").mkdir(exist_ok=True)
        for name, content in versions.items():
            write_bytes(course / "student" / name, content)
            print(course / "student" / name)
    except (Error, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
