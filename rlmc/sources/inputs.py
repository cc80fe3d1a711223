from rlmc.inputs import as_source as as_source
from rlmc.inputs import bind as bind
from rlmc.inputs import load as load
