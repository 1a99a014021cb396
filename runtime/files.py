"""Data files as recorded effects."""

from .effects import effect
from .errors import EffectFailed
from .outside import READ, site

MAX_FILE_BYTES = 1 << 29


@effect(retry=True, name=READ)
async def read_file(path: str) -> bytes:
    # A trace supplies the paths when it is resumed or forked, so it must not reach past the folder.
    here = site()
    file = (here.folder / path).resolve()
    if not (here.trusted or file.is_relative_to(here.folder)):
        raise EffectFailed(f"{path} is outside the model's folder")
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise EffectFailed(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MiB")
        return file.read_bytes()
    except OSError as error:
        raise EffectFailed(f"cannot read {path}: {error.strerror}") from error
