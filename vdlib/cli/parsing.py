"""A Typer application whose commands reject a repeated single-valued option."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption


class _StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser keeps only the last value, but lists every occurrence.
        _, _, occurrences = self.make_parser(ctx).parse_args(args.copy())
        for option, count in Counter(occurrences).items():
            single_valued = isinstance(option, TyperOption) and not (
                option.multiple or option.is_flag
            )
            if single_valued and count > 1:
                ctx.fail(f"Option '{option.opts[0]}' takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)


class StrictTyper(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Any:
        return super().command(*arguments, cls=_StrictCommand, **options)
