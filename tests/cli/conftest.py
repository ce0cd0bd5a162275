from tests.cli.support import command_in_process, inside_the_project  # noqa: F401
