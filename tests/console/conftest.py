import pytest
from playwright.async_api import expect

from support.web import chromium, invite

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as running:
        yield running


@pytest.fixture
async def page(browser):
    """A fresh profile. A script error, a breach of the content policy or a request to elsewhere fails the test."""
    context = await browser.new_context(viewport={"width": 1280, "height": 800})
    page, problems = await context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
    yield page
    await context.close()
    assert problems == []


@pytest.fixture
async def console(page, team):
    """The page, logged in as the team's operator."""
    url, ticket = await invite(team.operator)
    await page.goto(f"{url}/#login={ticket}")
    await expect(page.get_by_role("heading", name="Nothing is waiting for you")).to_be_visible()
    return page
