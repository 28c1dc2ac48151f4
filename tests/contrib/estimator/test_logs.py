import cProfile
import csv
import io
import pstats
import re
import sys

import numpy as np
import pytest

import gluonx as mx
from gluonx.contrib import estimator as e
from tests.common import close
from tests.contrib.estimator.setups import build, interrupt, loader, on


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines that are left once each carriage return has had its effect."""
        lines = []
        for line in self.getvalue().split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return lines


def shapes(lines):
    return [re.sub(r"[\d.]+", "#", line).rstrip() for line in lines]


def fit(*handlers, **options):
    est = build(train_metrics=mx.metric.Accuracy())
    est.fit(loader(), loader(8), event_handlers=handlers, compiled=False, **{"epochs": 2, **options})
    return est


def on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", Terminal())
    return sys.stdout


def test_the_bar_leaves_the_lines_of_a_plain_log(capsys, monkeypatch):
    fit()
    plain = capsys.readouterr().out
    assert "\r" not in plain
    assert "[Epoch #] Finished in #s, training accuracy: #, training loss: #, samples/s: #" in shapes(plain.split("\n"))
    terminal = on_a_terminal(monkeypatch)
    fit()
    assert re.search(r"\r1/3 \|.*samples/s, loss: \d\.\d{4}, accuracy: \d", terminal.getvalue())
    assert shapes(terminal.screen()) == shapes(plain.split("\n"))


def test_without_tqdm_a_terminal_gets_plain_lines(monkeypatch):
    terminal = on_a_terminal(monkeypatch)
    monkeypatch.setitem(sys.modules, "tqdm", None)
    fit(e.ProgressHandler(line_seconds=0), epochs=1)
    assert "\r" not in terminal.getvalue()
    assert (
        shapes(terminal.screen()).count("[Epoch #][Batch #/#] training accuracy: #, training loss: #, samples/s: #")
        == 3
    )
    with pytest.raises(ImportError, match=r"gluonx\[logs\]"):
        e.ProgressHandler(bar=True)


def test_beside_a_logging_handler_the_bar_adds_no_line(capsys, monkeypatch):
    fit(e.LoggingHandler(1))
    plain = capsys.readouterr().out
    terminal = on_a_terminal(monkeypatch)
    fit(e.LoggingHandler(1), e.ProgressHandler())
    assert "1/3 |" in terminal.getvalue()
    assert shapes(terminal.screen()) == shapes(plain.split("\n"))


def test_ctrl_c_closes_every_handler(monkeypatch, tmp_path):
    class Failing(e.Closing):
        def close(self):
            raise OSError("cannot close")

    terminal, board = on_a_terminal(monkeypatch), e.TensorBoardHandler(tmp_path)
    ended = on("train_end", lambda est: pytest.fail("the fit did not reach its end"))
    with pytest.raises(OSError, match="cannot close") as caught:
        fit(interrupt(4), board, Failing(), ended)
    assert isinstance(caught.value.__context__, KeyboardInterrupt)
    assert terminal.screen()[-1] == ""
    assert board.writer is None


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_csv_file_has_the_history(tmp_path):
    path = tmp_path / "new" / "log.csv"
    est = build()
    validation = e.ValidationHandler(loader(8), est.evaluate, epoch_period=2)
    history = est.fit(loader(), epochs=3, event_handlers=[validation, e.CSVHandler(path)], compiled=False)
    rows = rows_of(path)
    np.testing.assert_equal({name: [float(row[name] or "nan") for row in rows] for name in rows[0]}, dict(history))
    fit(e.CSVHandler(path, append=True))
    assert [row["epoch"] for row in rows_of(path)] == list("01201")
    fit(e.CSVHandler(path))
    assert [row["epoch"] for row in rows_of(path)] == list("01")


def test_resumed_logs_have_each_epoch_once(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

    def handlers():
        saver = e.CheckpointHandler(tmp_path, epoch_period=2, resume_from_checkpoint=True)
        return saver, e.CSVHandler(tmp_path / "log.csv"), e.TensorBoardHandler(tmp_path / "board", batch_period=2)

    with pytest.raises(KeyboardInterrupt):
        fit(*handlers(), interrupt(10), epochs=4)
    with open(tmp_path / "log.csv", "a") as file:
        file.write("3,1")  # a row that a crash cut short
    history = fit(*handlers(), epochs=4).history
    assert [row["epoch"] for row in rows_of(tmp_path / "log.csv")] == list("0123")
    events = reader.EventAccumulator(str(tmp_path / "board")).Reload()
    for tag in ("training/loss", "validation/accuracy", "learning_rate"):
        assert [event.step for event in events.Scalars(tag)] == [3, 6, 9, 12]
        close([event.value for event in events.Scalars(tag)], history[re.sub("[/_]", " ", tag)])
    assert [event.step for event in events.Scalars("batch/loss")] == [2, 4, 6, 8, 10, 12]
    close(events.Scalars("batch/loss")[-1].value, history["training loss"][-1])


def test_a_history_plots_training_and_validation_together(tmp_path):
    history = fit().history
    figure = history.plot(tmp_path / "history.png")
    assert (tmp_path / "history.png").read_bytes().startswith(b"\x89PNG")
    drawn = {
        f"{line.get_label()} {axes.get_title()}": list(line.get_ydata()) for axes in figure.axes for line in axes.lines
    }
    assert drawn == {name: column for name, column in history.items() if name.startswith(("training", "validation"))}
    assert len(figure.axes) == 2
    with pytest.raises(ValueError, match="no 'f1' to plot"):
        history.plot(names="f1")
    with pytest.raises(ValueError, match="nothing to plot"):
        e.History().plot()


def test_what_was_typed_into_a_log_stays(tmp_path):
    def fit(epochs, **options):
        saver = e.CheckpointHandler(tmp_path, resume_from_checkpoint=True)
        build().fit(loader(8), epochs=epochs, event_handlers=[saver, e.CSVHandler(log, **options)])

    log = tmp_path / "log.csv"
    old = "epoch,note,note\r\n0,größer,b,beyond\r\n,,\r\n"
    log.write_bytes(old.encode("cp1252"))
    with pytest.raises(ValueError, match=r"log\.csv.*UTF-8"):
        fit(1, append=True)
    assert log.read_bytes() == old.encode("cp1252")
    log.write_bytes(old.encode("utf-8-sig"))
    fit(1, append=True)
    log.write_bytes(log.read_bytes().replace(b"\n0,,", b"\n0,mine,") + b",a remark")
    fit(2, append=True)
    rows = [line.split(",")[:4] for line in log.read_text("utf-8").splitlines()[1:]]
    assert rows == [["0", "größer", "b", "beyond"], ["0", "mine", "", ""], ["", "a remark", "", ""], ["1", "", "", ""]]


def test_odd_names_get_their_own_tags_and_are_plotted_as_text(tmp_path, monkeypatch):
    names, tags = ["recall age<18", "recall age>18", "error ($) as % of price ($)"], {}
    monkeypatch.setattr("tensorboardX.SummaryWriter.add_scalar", lambda self, tag, value, *_: tags.update({tag: value}))
    est = build(train_metrics=[mx.metric.np(lambda *_, i=i: i, name) for i, name in enumerate(names)])
    history = est.fit(loader(8), epochs=2, event_handlers=e.TensorBoardHandler(tmp_path))
    assert sorted(value for tag, value in tags.items() if "recall" in tag) == [0, 1]
    assert [axes.get_title() for axes in history.plot(tmp_path / "history.png").axes] == ["loss", *names]


def test_the_work_of_an_epoch_grows_no_faster_than_its_number_of_scores():
    class ByClass(mx.metric.Loss):
        def get(self):
            return [f"class {i}" for i in range(self.classes)], [0.0] * self.classes

    def calls(classes):
        est = build(train_metrics=ByClass())
        est.train_metrics[0].classes = classes
        est.logger.setLevel("ERROR")
        est.fit(loader(8), epochs=1)
        with cProfile.Profile() as profile:
            est.fit(loader(8), epochs=1)
        return pstats.Stats(profile).total_calls

    assert calls(2000) < 10 * calls(200)
