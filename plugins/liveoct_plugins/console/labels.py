"""A review's marks as a labels file, for training."""

import csv
import io
from itertools import combinations

from liveoct import InputError, Review

_RANGE = ("first_frame", "last_frame", "first_line", "last_line")


def labels_csv(review: Review) -> bytes:
    """With whole paths, which hold wherever the file is joined to others, and a byte order mark, for Excel."""
    labelled = [mark for mark in review.marks if mark.label]
    if not labelled:
        raise InputError("no mark has a class yet; give one to a site or a range")
    for one, other in combinations(labelled, 2):
        if one.overlaps(other):
            raise InputError(f"'{one.title}' and '{other.title}' overlap; change a range, or clear a class")
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(("file", "subject", "label", *_RANGE))
    for mark in labelled:
        ends = (mark.first_frame, mark.last_frame, mark.first_line, mark.last_line)
        table.writerow((review.source, review.subject, mark.label, *ends))
    return text.getvalue().encode("utf-8-sig", errors="replace")
