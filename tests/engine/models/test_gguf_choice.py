"""Among a repository's or a folder's GGUF files, the main model is the one that is loaded."""

import numpy as np
import pytest

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models import hub
from engine.models.llama.files import choose_gguf, find_gguf
from engine.models.local.plan import digest
from engine.work.progress import ignore_progress
from tests.support.tiny import write_gguf

SETTINGS = ModelSettings(backend="llama.cpp", model="owner/m")
ROW = np.zeros(8, "float32")
LAYER = {"blk.0.attn_norm.weight": ROW}
COMPANIONS = {
    "a draft model": ("eagle3", LAYER),
    "a LoRA": ("llama", LAYER, {"general.type": "adapter"}),
    "a projector": ("clip", LAYER),
    "an importance matrix": ("llama", LAYER, {"general.type": "imatrix"}),
    "a vocabulary": ("llama", {}),
    "an MTP head": ("qwen35", {"blk.32.nextn.enorm.weight": ROW}),
}


@pytest.mark.parametrize(
    ("main", "others"),
    [
        ("gpt-oss-20b-MXFP4.gguf", ["eagle3-gpt-oss-20b-Q8_0.gguf", "eagle3-gpt-oss-20b-BF16.gguf"]),
        ("m-Q8_0.gguf", ["mtp-m-Q4_K_M.gguf", "dflash-m-Q4_K_M.gguf", "dspark-m-Q4_K_M.gguf"]),
        ("m-UD-Q4_K_XL.gguf", ["MTP/m-Q8_0-MTP.gguf", "m-draft-Q4_K_M.gguf", "m-UD-Q2_K_XL.gguf", "m-BF16.gguf"]),
        ("m-IQ4_XS.gguf", ["imatrix.gguf", "m.imatrix.gguf", "m.mmproj-Q8_0.gguf", "ggml-vocab-m.gguf"]),
        ("m-Q5_K_M.gguf", ["m-LoRA-Q8_0.gguf", "m-f16.gguf", "m-Q3_K_S.gguf"]),
        ("m-MTP-Q4_K_M.gguf", ["m-MTP-Q8_0.gguf", "m-MTP-draft-Q4_K_M.gguf"]),
        ("m-Q4_K_M-imatrix.gguf", ["m-Q8_0-imatrix.gguf", "imatrix.gguf"]),
        ("Eagle-7B-LoRA-merged.gguf", []),
    ],
)
def test_the_main_model_is_told_from_its_companions_by_name(main, others):
    assert choose_gguf("owner/m", [*others, main], SETTINGS) == [main]


def test_a_draft_is_not_taken_for_want_of_anything_else():
    names = ["gpt-oss-20b-MXFP4.gguf", "eagle3-gpt-oss-20b-Q8_0.gguf"]
    with pytest.raises(CoterieError, match="has no Q8_0 file"):
        choose_gguf("owner/m", names, SETTINGS.model_copy(update={"quantization": "Q8_0"}))
    with pytest.raises(CoterieError, match="only files that accompany a model"):
        choose_gguf("owner/m", names[1:], SETTINGS)


def test_a_far_smaller_file_is_passed_over_whatever_its_name_and_shards_count_together():
    shards = {"m-Q6_K-00001-of-00002.gguf": 10**7, "m-Q6_K-00002-of-00002.gguf": 12 * 10**9}
    sizes = shards | {"m-helper-Q4_K_M.gguf": 5 * 10**8}
    assert choose_gguf("owner/m", list(sizes), SETTINGS, sizes) == list(shards)


@pytest.mark.parametrize("kind", COMPANIONS)
def test_a_companion_with_a_models_name_is_known_by_its_header(tmp_path, kind):
    write_gguf(tmp_path / "m-Q4_K_M.gguf", *COMPANIONS[kind])
    main = write_gguf(tmp_path / "m-Q6_K.gguf", "qwen35", LAYER | {"blk.32.nextn.enorm.weight": ROW})
    assert find_gguf(SETTINGS.model_copy(update={"model": str(tmp_path)}), tmp_path, ignore_progress) == main
    with pytest.raises(CoterieError, match=f"m-Q4_K_M.gguf is {kind}.*Name the main model's file"):
        find_gguf(SETTINGS.model_copy(update={"model": "m-Q4_K_M.gguf"}), tmp_path, ignore_progress)


def test_a_draft_that_was_chosen_and_written_down_earlier_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("COTERIE_CACHE", str(tmp_path))
    (folder := hub.repository_folder("owner/m")).mkdir(parents=True)
    draft = write_gguf(folder / "eagle3-m-Q8_0.gguf", "eagle3", LAYER)
    main = write_gguf(folder / "m-MXFP4.gguf", "gpt-oss", LAYER)
    (folder / f"choice-{digest(None, None)}").write_text(f"{folder.name}/{draft.name}")
    files = {path.name: hub.HubFile("owner/m", path.name, path.stat().st_size, None) for path in (draft, main)}
    monkeypatch.setattr(hub, "list_files", lambda repository: files)
    assert find_gguf(SETTINGS, tmp_path, ignore_progress) == main
