"""`core learn`, from a spreadsheet to a task's folder."""

import json
import shutil

import pytest

from tests.support import MODEL

pytestmark = pytest.mark.slow


def test_bad_labels_are_named_with_their_rows_before_any_work(learned):
    before = learned.interrupted.err.partition("Learning from 47 rows.")[0]
    assert "labels.csv, line 51: " in before
    assert "line 2: has the same text as " in before
    assert "labels.csv, line 50, but they differ in /count" in before


def test_an_interrupted_run_goes_on_without_doing_its_work_again(learned):
    assert learned.interrupted.status == 130
    assert "has not finished" in learned.unfinished.err
    assert "Scoring the model" in learned.interrupted.err
    assert "Going on from an earlier run" in learned.resumed.err
    assert "Scoring the model" not in learned.resumed.err


def test_the_report_compares_before_and_after_on_rows_set_aside(learned):
    report = json.loads((learned.task / "report.json").read_text())
    before, after = (report["methods"][name]["score"] for name in ("prompt", "encoders"))
    assert report["method"] == "encoders"
    assert before["f1"] < after["f1"] > 0.9
    assert after["low"] < after["f1"] <= after["high"]
    assert report["methods"]["encoders"]["rows"] < report["examples"]
    assert list(report["fields"]) == ["/action", "/count", "/item", "/to/city"]
    assert (learned.task / "report.txt").read_text() in learned.resumed.out


def test_a_task_has_plain_files_and_only_its_report_may_quote_the_examples(learned, kit):
    files = {str(path.relative_to(learned.task)): path for path in learned.task.rglob("*") if path.is_file()}
    assert {path.suffix for path in files.values()} == {".json", ".safetensors", ".txt"}
    for name, path in files.items():
        if not name.startswith("report"):
            assert b"teapots" not in path.read_bytes()
            assert str(learned.task.parent).encode() not in path.read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tagger/adapter_model.safetensors", "cut short", "is missing or has changed"),
        ("task.json", '{"format": 2, "files": {}}', "has the format 2"),
        ("task.json", "{", "is not what `core learn` writes"),
    ],
)
def test_a_damaged_or_newer_task_is_refused(learned, kit, tmp_path, name, text, message):
    task = shutil.copytree(learned.task, tmp_path / "copy")
    (task / name).write_text(text)
    assert message in kit.core("serve", "--task", task).err


def test_too_few_rows_a_field_with_no_column_and_a_folder_in_use_are_refused(kit, tmp_path):
    out = ("-o", tmp_path / "task")
    assert "at least 8" in kit.core(*kit.write_inputs(tmp_path, kit.orders(7)), *out).err
    rows = [{key.replace("count", "cuont"): cell for key, cell in row.items()} for row in kit.orders(9)]
    assert "Is 'cuont' meant for count?" in kit.core(*kit.write_inputs(tmp_path, rows), *out).err
    assert not (tmp_path / "task").exists()
    assert "is not a task" in kit.core(*kit.write_inputs(tmp_path, kit.orders(9)), "-o", tmp_path).err


def test_the_model_as_it_came_is_kept_when_nothing_beats_it(kit, tmp_path):
    words = kit.write_inputs(tmp_path, kit.orders(8))
    flags = ("--model", MODEL, "--tagger", tmp_path, "--minutes", 0.001)
    with pytest.MonkeyPatch.context() as patch:  # An adapter that has learned nothing, and costs nothing.
        from socore_learn.learning import with_model
        from socore_learn.learning.job import Trial
        from socore_learn.records import NO_ANSWER

        patch.setattr(
            with_model,
            "try_adapter",
            lambda job, *_, **__: Trial("adapter", {job.folds[0][0]: NO_ANSWER}, {}),
        )
        done = kit.core(*words, "-o", tmp_path / "task", *flags)
    assert "Not tried: the encoders. The encoder" in done.out
    assert "cannot support a precision of 0.9" in done.out
    settings = json.loads((tmp_path / "task/task.json").read_text())
    assert (settings["method"], settings["threshold"]) == ("prompt", None)
    answer = kit.core("generate", "Please send 3 lamps.", "--task", tmp_path / "task")
    assert json.loads(answer.out).keys() >= {"action", "item"}


def test_an_adapter_learns_labels_that_are_not_in_the_text_and_is_served(kit, tmp_path, monkeypatch):
    from socore_learn.learning import adapter, course

    monkeypatch.setattr(course, "_MOST_EPOCHS", 5)
    monkeypatch.setattr(course, "_ENOUGH_VALUES", 0)
    monkeypatch.setattr(adapter.AdapterLearner, "learning_rate", 2e-3)
    words = kit.write_inputs(tmp_path, [{"text": f"Box {n}", "shelf": f"B-{n}"} for n in range(11, 90, 10)])
    schema = {"type": "object", "properties": {"shelf": {"type": "string"}}, "required": ["shelf"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    done = kit.core(*words, "-o", tmp_path / "shelves", "--model", MODEL)
    assert "Not tried: the encoders. Only 0% of the labels" in done.out
    assert (tmp_path / "shelves/adapter/adapter_config.json").exists()
    (tmp_path / "box.txt").write_text("Box 47")
    extract = ("extract", tmp_path / "box.txt", "--task", tmp_path / "shelves", "-o", tmp_path / "out.jsonl")
    assert "needs the model" in kit.core(*extract, "--model", "another/model").err
    assert kit.core(*extract).status == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["shelf"] == "B-47"
