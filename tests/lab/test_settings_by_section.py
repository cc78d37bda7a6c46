"""Settings are validated a section at a time, which must give what validating them whole would."""

import pytest

from lab.settings import load_settings
from lab.settings.sections import Config


@pytest.mark.parametrize("data", [{}, {"eyes": None}, {"work": {"copy": [".env"]}, "observe": {}, "intake": None}])
def test_the_result_is_that_of_the_whole_model(world, data):
    world.confine()
    world.distrust()
    world.settings(root := world.repo("api"), data)
    config, whole = load_settings(root).config, Config.model_validate(data)
    assert (config, repr(config), config.model_dump()) == (whole, repr(whole), whole.model_dump())


def test_no_rule_spans_sections_since_it_would_not_be_applied():
    rules = Config.__pydantic_decorators__
    assert (list(rules.model_validators), list(rules.field_validators)) == (["_drop_empty_keys"], [])
