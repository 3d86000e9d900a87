from .faces import surface_checks as surface_checks
from .results import check_findings as check_findings
from .results import support_findings as support_findings
from .volumes import digest as digest
from .volumes import volume_support as volume_support
