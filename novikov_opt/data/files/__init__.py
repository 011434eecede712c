"""Data sets from files: LIBSVM, delimited text, xlsx, ARFF, UCR's `.ts` and `.npz`."""

from novikov_opt.data.files.formats import FORMATS
from novikov_opt.data.files.reading import Reading, read_dataset, read_file

__all__ = ["FORMATS", "Reading", "read_dataset", "read_file"]
