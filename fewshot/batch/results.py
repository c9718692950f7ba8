"""A file of answers that a later run can add to.

Beside FILE lies its journal, FILE.resume. A row goes into the journal first, and FILE gets the journal's rows that it
lacks. So after a kill at any moment the next run leaves each photo in FILE once, and the user's edits stay.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from fewshot.batch import old_journals
from fewshot.batch.csv_output import CsvOutput
from fewshot.batch.journal import Journal, Record
from fewshot.batch.listing import ListedPhoto
from fewshot.batch.output import Output
from fewshot.batch.places import check_output
from fewshot.classifier.model import Model
from fewshot.storage.files import writing


class Results:
    """The output file together with its journal."""

    def __init__(self, output: Output, journal: Journal) -> None:
        self._output, self.journal = output, journal

    def write(self, answered: Iterable[tuple[ListedPhoto, Record]]) -> None:
        """Add the rows that earlier runs left out, and then these."""
        new = chain.from_iterable(self.journal.add(photo, record) for photo, record in answered)
        with writing(self._output.path):
            if self._output.is_streamed:
                self._output.append(chain(self.journal.lacking(), new))
            else:
                deque(new, maxlen=0)
                self._output.append(self.journal.lacking())
        self.journal.mark_written()


@contextmanager
def open_results(path: Path, model: Model, resume: bool) -> Iterator[Results]:
    """Raises InputError for a file that exists, unless `resume` is asked and it is this classifier's."""
    check_output(path, resume)
    output = _output_for(path)
    with closing(Journal(path)) as journal:
        journal.begin(model.fingerprint(), resume, old_journals.fingerprints(model))
        if output.is_begun():
            journal.compare_with(output.files(journal))
        yield Results(output, journal)


def _output_for(path: Path) -> Output:
    if path.suffix.lower() != ".parquet":
        return CsvOutput(path)
    from fewshot.batch.parquet_output import ParquetOutput  # pyarrow is slow to import

    return ParquetOutput(path)
