"""Progress goes to standard error, so that standard output holds only a command's result."""

from rich.console import Console

progress = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(line: str) -> None:
    progress.print(line)
