"""The default schedules for GPUs. They depend only on a kernel's loops and on `Target.gpu`."""
