import browsing
import numpy as np
import pandas as pd
import pytest

from abc_control import Controller, Dataset
from toy_logs import TABLE

LONG = "serum_creatinine_maximum_over_the_previous_twenty_four_hours"


def log(seed):
    rng = np.random.default_rng(seed)
    level, given = rng.integers(4, size=1200), rng.random(1200) < 0.3
    columns = {LONG: level, "site": rng.choice(["north", browsing.MARKUP], 1200)}
    reward = given * (level - 1.5) + rng.normal(size=1200)
    action = np.where(given, browsing.MARKUP, "none")
    return pd.DataFrame(columns | {"action": action, "reward": reward})


@pytest.fixture(scope="module")
def content():
    controller = Controller.fit(Dataset.read(log(0), independent=True, features=[LONG]), TABLE)
    return controller.assess(log(1), ["site", LONG], outcomes="reward < 0", n_refits=1).to_html()


def test_the_page_fits_a_laptop_a_phone_and_paper(opened, content):
    with opened(content) as page:
        assert page.locator("figure svg").count() == 2  # the bounds, and the Qini curve
        assert page.locator(".interval").count() >= 10
        assert browsing.layout_faults(page) == []


def test_a_users_text_stays_text(opened, content):
    with opened(content) as page:
        assert f"site: {browsing.MARKUP}" in page.locator("main").inner_text()
        assert page.locator("img").count() == 0


def test_the_monitors_page_fits_too(opened):
    def named(seed):
        return (
            log(seed).rename(columns={LONG: browsing.MARKUP}).assign(**{LONG: np.arange(1200) % 7})
        )

    controller = Controller.fit(Dataset.read(named(0), features=[browsing.MARKUP, LONG]), TABLE)
    with opened(controller.monitor(named(1).assign(**{browsing.MARKUP: 90})).to_html()) as page:
        assert browsing.MARKUP in page.locator("h1").inner_text()
        assert (page.locator("figure svg").count(), page.locator("img").count()) == (4, 0)
        assert browsing.layout_faults(page) == []
