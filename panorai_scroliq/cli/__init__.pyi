from . import convert as convert
from . import demo as demo
from . import freeze as freeze
from . import presets as presets
from . import runs as runs
from . import score as score
from . import scroll as scroll
