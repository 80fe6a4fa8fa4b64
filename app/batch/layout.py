"""The names in a job's output folder."""

STATE = ".tercel"
SUMMARY = "summary.csv"
REPORT = "report.html"
RESERVED = (STATE, SUMMARY, REPORT)

FORMATS = ("jsonl", "csv", "mp4")  # as --write names them
DRAWN = ("mp4", "jpg")  # a photo's annotated picture is a JPEG
EXTENSIONS = ("jsonl", "csv", *DRAWN)
