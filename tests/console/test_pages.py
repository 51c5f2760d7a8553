import re

import pytest
from playwright.async_api import expect

from support import scene

# The first test may have to install Chromium.
pytestmark = pytest.mark.timeout(600)

# What each page says with nothing in it, and with the scene.
PAGES = {
    "Traffic": ("No messages in this period", "Busiest pairs"),
    "Agents": ("No agents yet", "code review · claude-code · studio"),
    "Scopes": ("No scope is protected", "github:shop/releases"),
    "Conversations": ("No conversations yet", "Which retry library do we keep?"),
    "Delegations": ("No delegation is active", "spent 3.5 of 20"),
    "Memory": ("Nothing is remembered yet", "600 requests a minute"),
    "Audit": ("tenant.found", "memory.promote"),
    "Queue": ("Nothing is waiting for you", "the checkout fix ships at 4 pm"),
}


def visit(page, name):
    return page.get_by_role("navigation").get_by_role("link", name=name).click()


async def confirm(page, opener, verb):
    await page.get_by_role("button", name=opener).first.click()
    await page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()


async def test_every_page_has_an_empty_state_shows_a_team_at_work_and_fits_a_phone(console, team):
    main = console.get_by_role("main")
    for name, (empty, _) in PAGES.items():
        await visit(console, name)
        await expect(main).to_contain_text(empty)
    await scene.play(team)
    records = len(await team.audit())
    await console.set_viewport_size({"width": 360, "height": 700})
    for name, (_, busy) in PAGES.items():
        await visit(console, name)
        await expect(main).to_contain_text(busy)
        assert not re.search(r"undefined|NaN|\[object|\bnull\b", await main.inner_text()), name
        overflowing = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
        assert await console.locator("html, main, .sheet").evaluate_all(overflowing) == 0, name
    assert len(await team.audit()) == records, "looking changes nothing"

    await console.get_by_role("button", name="Promotion").click()
    await confirm(console, "Approve", "Approve")
    await expect(console.locator(".rows .settled")).to_contain_text("approved")
    facts = await (await team.stock("reviewer")).call("memory.search", query="migrations", min_tier="fact")
    assert [record["promoted_by"] for record in facts["records"]] == ["operator"]
    await console.set_viewport_size({"width": 1280, "height": 800})
    await console.get_by_role("button", name="slack:c042").click()
    await console.get_by_role("region", name="Review").get_by_role("button", name="Release").click()
    await expect(console.locator(".rows .settled")).to_contain_text(["released", "approved"])

    await visit(console, "Conversations")
    await console.get_by_role("link", name="Add the index now").click()
    await expect(console.locator(".post .chips b")).to_have_text(["builder", "reviewer", "planner"])
    await visit(console, "Delegations")
    await confirm(console, "Cancel", "Cancel the delegation")
    await expect(console.locator(".branch")).to_have_count(1)
    await visit(console, "Memory")
    await console.get_by_label("Search memory").fill("vendor")
    await console.keyboard.press("Enter")
    await expect(console.get_by_role("article")).to_have_count(1)
    await confirm(console, "Revoke", "Revoke")
    await expect(main).to_contain_text("No record matches")


async def test_inbound_modes_and_freezes_take_effect(console, team):
    ada, _ = await team.stock("ada"), await team.add("bob")
    await visit(console, "Agents")
    for mode, outcome in (("Refuse", "refused"), ("Default", "accepted")):
        await console.get_by_role("button", name="Change the inbound mode of bob").click()
        await console.get_by_label("Mail to this agent").select_option(label=mode)
        await console.get_by_role("button", name="Save").click()
        await expect(console.get_by_text(f"Inbound mode of bob: {mode.lower()}.")).to_be_visible()
        assert (await ada.send("bob", mode))["outcome"] == outcome

    for freeze, lift in (("Freeze ada", "Unfreeze ada"), ("Freeze all", "Frozen")):
        await confirm(console, freeze, "Freeze")
        await expect(console.get_by_role("button", name=lift)).to_be_visible()
        assert (await ada.send("bob", freeze))["reason"] == "frozen"
        await confirm(console, lift, "Unfreeze")
        await expect(console.get_by_role("button", name=re.compile(f"^{freeze}"))).to_be_visible()
        assert (await ada.send("bob", lift))["outcome"] == "accepted"


async def test_the_audit_is_searched_and_leads_to_one_senders_timeline_and_trace(console, team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    trace_id, id = "ab" * 16, "<i>#1 & more"
    payload = b'{"to": "bob", "text": "hello", "id": "%s"}' % id.encode()
    await ada.raw("message.send", payload, headers={"traceparent": f"00-{trace_id}-{'cd' * 8}-01"})
    await bob.send("ada", "the same id", id=id)
    for number in range(60):
        await ada.send("bob", f"message {number}")

    await visit(console, "Audit")
    found = console.locator("tbody tr")
    await expect(found).to_have_count(50)
    await console.get_by_role("button", name="Show older").click()
    await expect(found.last).to_contain_text("tenant.found")
    await console.get_by_label("Message, hold or proposal id").fill("<i>#1")
    await console.keyboard.press("Enter")
    await expect(found).to_have_count(2)
    await found.last.get_by_role("link", name="Timeline").click()
    await expect(console.get_by_role("main")).to_contain_text(f"{id} from ada")
    await expect(console.get_by_text("It waits unread in the mailbox of bob.")).to_be_visible()
    await expect(console.locator(".timeline li")).to_have_count(1)
    await expect(console.get_by_role("link", name="Trace")).to_have_attribute(
        "href", f"http://127.0.0.1:16686/trace/{trace_id}"
    )
