"""Turn files, DataFrames, arrays and recordings into a Log, in three stages.

``formats`` reads each source into one Arrow table, and that into a Table of uninterpreted columns.
``cells`` holds that Table, and settles once what a cell means. ``roles`` makes episodes, actions,
rewards and features of the columns. The first and the last know nothing of each other; the modules
here join them, one for each way in. Arrays and single histories are read without importing pandas,
and each optional library is imported only for its format.
"""

from abc_control.corpus.readers.history import read_history
from abc_control.corpus.readers.roles.options import Columns

__all__ = ["Columns", "read_history"]
