"""An action as it is typed and shown: a tool's name, then its arguments as JSON."""

from typing import Any

import click
from msgspec import DecodeError, json


class JsonArguments(click.ParamType[Any]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return json.decode(value, type=dict[str, Any])
        except (DecodeError, UnicodeError, RecursionError) as error:
            self.fail(f"""give a JSON object, such as '{{"path": "/output/a.md"}}': {error}""", param)


ARGS = JsonArguments()
cwd_option = click.option("--cwd", metavar="DIR", help="The folder that relative paths start from.")
