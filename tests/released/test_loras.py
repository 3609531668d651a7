"""A LoRA that a release trained still loads on the real local back end."""

import pytest

from config.models import LoraSettings
from tests.released.homes import RELEASES, unpack
from tests.support.local import answer, local, request


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_a_released_lora_still_gives_what_it_learned(release, tmp_path):
    unpack(release, tmp_path)
    lora = LoraSettings(model="main", source="loras/trained-1/adapter.gguf", check_base=False)
    async with local("tiny", tmp_path, chat_template="chatml") as model:
        answers = [await answer(model, request("bilby", lora=worn)) for worn in (None, lora)]
    # Every sentence that it was trained on begins so. The model is too small to learn more.
    assert [text.startswith("The") for text in answers] == [False, True]
