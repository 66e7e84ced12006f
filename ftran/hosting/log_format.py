"""JSON logs, for any process that runs unattended."""

import json
import logging
import sys
from datetime import UTC, datetime

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonLines(logging.Formatter):
    """An object a line: time, level, message, and whatever the caller passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__name__  # Its words may quote a record.
        extra = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        return json.dumps(extra | line, default=str)


def use_format(log_format: str) -> None:
    """Call it after the command's logging has started. With "json", libraries' warnings are JSON too."""
    if log_format == "json":
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(JsonLines())
        for name in (None, "ftran"):
            logging.getLogger(name).handlers = [handler]
        logging.getLogger("ftran").propagate = False
        logging.captureWarnings(True)
