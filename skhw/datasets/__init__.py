"""Generated and real data sets.

The fetchers keep their files in `data_home`, which defaults to the directory named by the environment
variable ``SKHW_DATA``, or else to ``skhw`` in scikit-learn's data home. A missing file is downloaded and
its checksum verified. A file that is already there is read and checked for shape, never overwritten.
"""

from ._crime import fetch_crime
from ._mnist import fetch_mnist
from ._newsgroups import fetch_crypt_space
from ._synthetic import make_sparse_regression

__all__ = ["fetch_crime", "fetch_crypt_space", "fetch_mnist", "make_sparse_regression"]
