"""The `predict` command."""

import json
from dataclasses import asdict

import click

from motionprint.train.commands import device_option, json_option


@click.command()
@click.argument("run", type=click.Path())
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path())
@device_option
@json_option
def predict(run: str, inputs: tuple[str, ...], device: str, as_json: bool) -> None:
    """Label recordings: videos, folders or a manifest."""
    from motionprint.pipeline.terminal import plain, say
    from motionprint.train.recogniser import load

    predictions = load(run, device).predict(inputs)
    if as_json:
        click.echo(json.dumps(list(map(asdict, predictions)), indent=2))
    for one in predictions:
        if one.error:
            say(f"{one.id} failed: {one.error}")
        elif not as_json:
            click.echo(f"{plain(one.id)}\t{plain(one.label)}\t{one.score:.3f}")
    if any(one.error for one in predictions):
        raise click.exceptions.Exit(3)
