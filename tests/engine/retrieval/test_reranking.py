"""The reranker that runs without torch."""

import json

import pytest

from config.models import PoolSettings
from engine.models import cross_encoder
from engine.work.progress import ignore_progress
from engine.work.worker import Call


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from engine.models.torch.files import find_folder

    return find_folder(PoolSettings().reranker, tmp_path_factory.mktemp("home"), ignore_progress, lambda folder: None)


def test_it_scores_as_transformers_does(folder):
    from engine.models.torch.classifiers import Worker

    pairs = [
        ["Where is the key?", "Sam: The key is under the pot."],
        ["Where is the key?", "Dana: It rains."],
        ["我的 [SEP] Café 🙂" * 90, "far too long " * 300],
        ["nothing", ""],
    ]
    ours, theirs = (
        [logit for row in worker.classify(Call(print), pairs) for logit in row.values()]
        for worker in (cross_encoder.Worker(str(folder)), Worker(str(folder), "ForSequenceClassification"))
    )
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("config.json", {"architectures": ["XLMRobertaForSequenceClassification"]}),
        ("config.json", {"hidden_act": "relu"}),
        ("config.json", {"position_embedding_type": "relative_key"}),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}),
        ("tokenizer.json", "missing"),
        ("model.safetensors", "missing"),
        ("model.safetensors", "cut off"),
    ],
)
def test_any_other_model_is_left_to_transformers(folder, tmp_path, name, change):
    for file in folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    assert cross_encoder.memory_bytes(tmp_path)
    (tmp_path / name).unlink()
    if change == "cut off":
        with (folder / name).open("rb") as whole:
            (tmp_path / name).write_bytes(whole.read(100_000))
    elif change != "missing":
        (tmp_path / name).write_text(json.dumps(json.loads((folder / name).read_bytes()) | change))
    assert cross_encoder.memory_bytes(tmp_path) is None
