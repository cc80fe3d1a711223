"""The nodes of a plan."""

from rlmc.ir.nodes.base import *  # noqa: F403
from rlmc.ir.nodes.extraction import *  # noqa: F403
from rlmc.ir.nodes.joins import *  # noqa: F403
from rlmc.ir.nodes.reshaping import *  # noqa: F403
from rlmc.ir.nodes.rowwise import *  # noqa: F403
from rlmc.ir.nodes.semantic import *  # noqa: F403
from rlmc.ir.nodes.tables import *  # noqa: F403
from rlmc.ir.nodes.themes import *  # noqa: F403
from rlmc.ir.nodes.traversal import *  # noqa: F403
from rlmc.ir.nodes.values import *  # noqa: F403
from rlmc.ir.nodes.windows import *  # noqa: F403
