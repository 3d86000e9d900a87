import pytest

from panorai_scroliq.registry import EVALUATORS

from .cases import Scene


@pytest.fixture(scope="module", params=EVALUATORS)
def scene(request, tmp_path_factory):
    return Scene(request.param, tmp_path_factory.mktemp(request.param))
