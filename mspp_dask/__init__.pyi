# The public names. `lazy.attach` reads this file too, so a new name needs only its line here.

from mspp_dask.apps.cluster import Clusters as Clusters
from mspp_dask.apps.cluster import find_clusters as find_clusters
from mspp_dask.apps.dedup import find_duplicates as find_duplicates
from mspp_dask.apps.differential import find_differential as find_differential
from mspp_dask.apps.estimators import DropCorrelated as DropCorrelated
from mspp_dask.apps.estimators import NeighborsTransformer as NeighborsTransformer
from mspp_dask.apps.estimators import PairKMeans as PairKMeans
from mspp_dask.apps.network import Network as Network
from mspp_dask.apps.network import find_network as find_network
from mspp_dask.apps.outliers import find_outliers as find_outliers
from mspp_dask.apps.pairs import find_pairs as find_pairs
from mspp_dask.apps.pairs import stream_pairs as stream_pairs
from mspp_dask.apps.prune import prune_features as prune_features
from mspp_dask.apps.result import Table as Table
from mspp_dask.apps.series.discords import find_discords as find_discords
from mspp_dask.apps.series.matches import find_matches as find_matches
from mspp_dask.apps.series.motifs import find_motifs as find_motifs
from mspp_dask.apps.series.profile import matrix_profile as matrix_profile
from mspp_dask.errors import InputChanged as InputChanged
from mspp_dask.errors import InputError as InputError
from mspp_dask.io.ingest import ingest as ingest
from mspp_dask.io.inputs import open_matrix as open_matrix
from mspp_dask.io.matrix import Matrix as Matrix
from mspp_dask.io.stores import write_store as write_store
from mspp_dask.search.result import Pairs as Pairs
from mspp_dask.search.result import Report as Report
from mspp_dask.sequences.index import SequenceIndex as SequenceIndex
from mspp_dask.sequences.scores import similarity as similarity
from mspp_dask.settings import SearchSettings as SearchSettings

__version__: str
