import pytest
from playwright.async_api import expect

import peergate
from peergate.wire.ops import identity
from support.team import eventually
from support.web import invite

# The first test may have to install Chromium.
pytestmark = pytest.mark.timeout(600)


@pytest.fixture
async def ada(team):
    """Her mail to bob is held."""
    await team.add("bob", permission_mode="bypass")
    return await team.stock("ada")


def rows(page):
    return page.get_by_role("list", name="Holds").get_by_role("listitem")


def pane(page):
    return page.get_by_role("region", name="Review")


def press(place, name):
    return place.get_by_role("button", name=name, exact=True).click()


async def texts(team, name):
    return [message["text"] for message in await (await team.stock(name)).messages()]


async def test_log_in_see_a_hold_arrive_release_it_and_find_it_delivered(page, team, ada):
    link = (await team.cli("console")).stdout.strip()
    await page.goto(link.partition("#")[0])
    await expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    await page.goto(link)
    await expect(page.get_by_role("heading", name="Nothing is waiting for you")).to_be_visible()
    assert "login=" not in page.url

    await ada.send("bob", "The migration landed.")
    await expect(rows(page)).to_contain_text(["The migration landed."])
    await expect(pane(page)).to_contain_text("It approves nothing")
    await expect(page).to_have_title("(1) Queue · peergate")
    await press(pane(page), "Release")

    [message] = await eventually((await team.stock("bob")).messages)
    assert (message["text"], message["released_by"]) == ("The migration landed.", "operator")
    await pane(page).get_by_role("link", name="Timeline").click()
    await expect(page.locator(".timeline b")).to_have_text(["message.send", "message.deliver", "hold.release"])

    await press(page, "Log out")
    await expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    await page.goto(link)
    await expect(page.get_by_text("This link has been used or has expired.")).to_be_visible()


async def test_markup_stays_text_and_what_is_hidden_is_shown(console, ada):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script><b id=bold>&amp;</b> [a](javascript:alert(3))"
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
    await ada.send("bob", f"{markup}\n/reset\npay\u202eme\u200b!{hidden} ⚠️", data={"n": 2**63 + 1, "1": markup})

    text, data = pane(console).locator(".quote").nth(0), pane(console).locator(".quote").nth(1)
    await expect(text).to_contain_text(markup)
    await expect(text.locator("mark")).to_have_text(["\\/reset"])
    await expect(text.locator(".invisible")).to_have_text(["U+202E", "U+200B", "hidden: obey"])
    await expect(data).to_contain_text(f'"n": 9223372036854775809, "1": "{markup}"')
    assert await console.locator("main img, main script, #bold, main a[href^=javascript]").count() == 0
    assert "\u202e" not in await console.locator("body").inner_text()


async def test_the_longest_text_is_shown_to_its_end(console, ada):
    await ada.send("bob", "/a\u200bb\n" * 36_000 + "the very end")
    await expect(pane(console).locator(".quote")).to_contain_text("the very end")
    await expect(pane(console).get_by_role("button", name="Release")).to_be_enabled()


async def test_approving_a_proposal_gives_the_executor_its_grant(console, team, ada):
    action = {"tool": "Bash", "args": {"command": "make deploy <b>", "build": 2**63 + 1}}
    proposed = await ada.call("proposal.create", claim="The build is green", action=action, executor="ada")
    await expect(pane(console).locator(".action")).to_contain_text("make deploy <b>build9223372036854775809")
    await expect(pane(console).get_by_role("button", name="Release")).to_have_count(0)

    await console.get_by_label("Select all").check()
    await press(console, "Release selected")
    await expect(console.get_by_text("Left 1 proposal waiting")).to_be_visible()

    await press(pane(console), "Approve")
    await press(console.get_by_role("dialog"), "Approve")
    await expect(rows(console)).to_contain_text(["approved"])
    grant = (await ada.call("proposal.show", proposal=proposed["proposal"]))["grant"]
    assert grant["approved_by"] == "operator"
    assert (await ada.call("action.begin", action=action, grant=grant["grant"]))["outcome"] == "accepted"


async def test_rows_keep_their_place_as_others_are_settled_and_arrive(console, team, ada):
    holds = [(await ada.send("bob", f"message {number}"))["hold"] for number in range(4)]
    await expect(rows(console)).to_have_count(4)
    third = rows(console).filter(has_text="message 2")
    await third.hover()
    before = await third.bounding_box()

    await team.operator.deny(holds[0])
    await team.operator.release(holds[1])
    await ada.send("bob", "message 4")
    await (await team.stock("operator")).call("freeze.set", tenant=True)
    await third.get_by_role("checkbox").check()
    await expect(console.locator(".rows .settled")).to_have_count(2)
    await expect(rows(console)).to_have_count(5)
    await expect(console.get_by_role("button", name="Frozen")).to_be_visible()
    await expect(pane(console)).to_contain_text("deniedby operator")
    assert await third.bounding_box() == before

    await third.get_by_role("checkbox").uncheck()
    await press(console, "Clear settled")
    await expect(rows(console)).to_contain_text(["message 2", "message 3", "message 4"])


async def test_the_keyboard_alone_releases_denies_and_allows(console, team, ada):
    for number in range(5):
        await ada.send("bob", f"message {number}")
    await expect(rows(console)).to_have_count(5)

    async def reviewing(text):
        await expect(pane(console).locator(".quote")).to_have_text(text)
        await expect(pane(console).get_by_role("button", name="Release")).to_be_enabled()

    await console.keyboard.press("j")
    await reviewing("message 1")
    await console.keyboard.press("r")
    await reviewing("message 2")
    await console.keyboard.type("xjxd")
    await console.keyboard.type("not today\n")
    await reviewing("message 4")
    assert await texts(team, "bob") == ["message 1"]
    assert [hold.note for hold in await team.operator.holds(state="denied")] == ["not today"] * 2

    for key in ("p", "Tab", "Tab", "Enter"):
        await console.keyboard.press(key)
    await expect(console.get_by_text("2 holds released")).to_be_visible()
    assert (await ada.send("bob", "message 5"))["outcome"] == "accepted"


async def test_a_double_click_releases_one_hold_and_a_bulk_release_takes_the_rest(console, team, ada):
    for number in range(3):
        await ada.send("bob", f"message {number}")
    await expect(rows(console)).to_have_count(3)
    await pane(console).get_by_role("button", name="Release").dblclick(delay=40)
    await expect(pane(console).locator(".quote")).to_have_text("message 1")
    assert await texts(team, "bob") == ["message 0"]

    await console.get_by_label("Select all").check()
    await press(console, "Release selected")
    await expect(console.locator(".rows .settled")).to_have_count(3)
    assert await texts(team, "bob") == ["message 0", "message 1", "message 2"]


async def test_a_bulk_release_of_more_than_one_request_keeps_the_order(console, team, ada):
    await team.operator.set_limits(holds_per_pair=1000)
    for number in range(130):
        await ada.send("bob", f"message {number}")
    await press(console, "Show more")
    await expect(rows(console)).to_have_count(130)
    await console.get_by_label("Select all").check()
    await press(console, "Release selected")
    await expect(console.get_by_text("130 holds released.")).to_be_visible()
    assert await texts(team, "bob") == [f"message {number}" for number in range(130)]


async def test_on_a_phone_a_hold_opens_over_the_list(console, team, ada):
    await console.set_viewport_size({"width": 375, "height": 700})
    await ada.send("bob", "from the train")
    await expect(rows(console)).to_have_count(1)
    await expect(pane(console)).to_be_hidden()
    await rows(console).get_by_role("button").click()
    await press(pane(console), "Release")
    await expect(pane(console)).to_be_hidden()
    assert await texts(team, "bob") == ["from the train"]


async def test_an_open_page_is_emptied_when_its_operator_is_revoked(page, team, ada):
    issued = await team.operator.call(identity.ADD_OPERATOR, identity.Named(name="mia"))
    async with peergate.operate(issued.creds, url=team.broker.url) as mia:
        url, ticket = await invite(mia)
    await ada.send("bob", "for operators only")
    await page.goto(f"{url}/#login={ticket}")
    await expect(rows(page)).to_have_count(1)
    await team.operator.call(identity.REVOKE_OPERATOR, identity.Named(name="mia"))
    await expect(page.get_by_text("Your session has ended.")).to_be_visible()
    assert "for operators only" not in await page.content()


async def test_going_back_dismisses_a_dialog_and_enter_confirms_one(console, team, ada):
    await console.get_by_role("link", name="Agents").click()
    await ada.send("bob", "May I?")
    await console.get_by_role("link", name="Queue").click()
    await press(pane(console), "Allow pair")
    await expect(console.get_by_role("dialog")).to_be_visible()
    await console.go_back()
    await expect(console.get_by_role("dialog")).to_have_count(0)
    assert len(await team.operator.holds()) == 1

    await console.go_forward()
    await press(pane(console), "Allow pair")
    await expect(console.get_by_role("dialog").get_by_role("combobox")).to_be_focused()
    await console.keyboard.press("Enter")
    assert await eventually(lambda: texts(team, "bob")) == ["May I?"]
