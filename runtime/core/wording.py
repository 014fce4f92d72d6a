"""Numbers in sentences."""


def counted(number: int, noun: str) -> str:
    """Such as "1 kernel" or "1,200 kernels"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
