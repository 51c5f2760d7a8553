"""The built-in classes of action, and the tools, files and commands that fall in them."""

import re

from peergate.wire.ops.policy import Risk, Tool

RISKS: dict[str, Risk] = {
    "local": "low",
    "read_public": "low",
    "read_private": "medium",
    "write": "medium",
    "send": "medium",
    "spawn": "medium",
    "browser": "high",
    "shell": "high",
    "service": "high",
    "account": "high",
    "payment": "high",
    "secrets": "high",
    "config": "high",
    "schedule": "high",
    "commit": "high",
    "deploy": "high",
    "memory": "high",
    "skill": "high",
    "unknown": "high",
}
"""When a peer caused an action, every class whose risk is above `low` is gated."""

USUAL_ARGUMENTS = {
    "paths": ("path", "paths", "file", "files", "file_path", "filePath", "filename", "notebook_path", "directory"),
    "urls": ("url", "urls"),
    "commands": ("command", "cmd"),
    "names": ("to", "target", "channel"),
}
"""Where resources are looked for, unless a tool's entry names its own arguments."""

MOVE_ARGUMENTS = ("source", "src", "destination", "dest", "dst", "old_path", "new_path")
"""Paths too, for a tool that writes."""

# Claude Code's names are capitalised. The rest are OpenClaw's, Hermes's, and those common in custom tools.
_NAMES = {
    "local": "TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet ToolSearch AskUserQuestion EnterPlanMode "
    "ExitPlanMode todo clarify update_plan session_status ask_user progress_card get_goal update_goal "
    "sessions_yield agents_wait ReportFindings ListAgents CronList",
    "read_public": "WebSearch WebFetch web_search web_fetch web_extract x_search",
    "read_private": "Read Glob Grep LS LSP NotebookRead BashOutput TaskOutput ListMcpResourcesTool ReadMcpResourceTool "
    "read read_file search_files list_directory memory_search memory_get session_search sessions_list "
    "sessions_history agents_list skills_list skill_view vision_analyze image pdf read_email read_calendar read_logs "
    "ls view_image sessions_search",
    "write": "Write Edit MultiEdit NotebookEdit write edit apply_patch write_file edit_file patch move_file "
    "copy_file delete_file",
    "send": "SendMessage message sessions_send send_message send_email tts text_to_speech",
    "spawn": "Agent Task Workflow sessions_spawn subagents delegate_task",
    "browser": "browser canvas computer_use browser_navigate browser_click browser_type browser_press browser_scroll "
    "browser_back browser_snapshot browser_console browser_vision browser_get_images",
    "shell": "Bash PowerShell Monitor exec bash shell terminal execute_code code_execution run_command",
    "service": "KillShell KillBash TaskStop process nodes ha_call_service restart_service kill_process",
    "account": "create_account delete_account",
    "payment": "pay send_payment refund",
    "secrets": "read_secret secrets",
    "config": "Config gateway edit_config set_config",
    "schedule": "CronCreate CronDelete ScheduleWakeup RemoteTrigger cron cronjob automations create_cron"
    " create_webhook",
    "commit": "EnterWorktree ExitWorktree git_commit git_push",
    "deploy": "deploy publish",
    "memory": "memory memory_store memory_forget save_memory memory.promote",
    "skill": "Skill SlashCommand skill_manage install_skill",
}
TOOLS: dict[str, Tool] = {name: Tool(classes=kind) for kind, names in _NAMES.items() for name in names.split()}

SEARCHES = frozenset({"Glob", "Grep", "LS", "search_files", "list_directory"})
"""Tools that look through the working folder when they are given no path."""

_UNKNOWN = Tool(classes="unknown")

SECRET_FILES = re.compile(
    r"/(\.env(\.[^/]*)?|\.ssh|\.aws|\.gnupg|\.netrc|\.?secrets?|id_(rsa|ed25519)|[^/]*\.(pem|key|creds))(/|$)"
)
WRITTEN_FILES = {
    "config": re.compile(
        r"^/etc/|/(\.claude|\.openclaw|\.hermes|\.git|\.github|\.config|\.mcp\.json|\.claude\.json|peergate\.toml"
        r"|\.gitconfig|\.(ba|z)shrc|\.(bash_|z)?profile)(/|$)"
    ),
    "schedule": re.compile(r"/(cron(tabs?|\.[a-z]+)?|systemd|launchagents|launchdaemons)(/|$)"),
    "skill": re.compile(r"/(claude(\.local)?|agents|skill|soul)\.md$"),
    "memory": re.compile(r"/(memory|user)\.md$"),
}
"""Writing one of these changes how agents behave later, so it takes more than leave to write."""
COMMANDS = {
    "commit": re.compile(r"(^|[;&|\n])(?>[^;&|\n]*?\bgit\b)[^;&|\n]*\b(commit|push)\b"),
    "schedule": re.compile(r"\b(crontab|nohup|launchctl|systemd-run)\b"),
    "service": re.compile(r"\b(p?kill|killall|systemctl)\b"),
}


def built_in(tool: str) -> Tool:
    return TOOLS.get(tool, _UNKNOWN)


def is_harmless(tool: str) -> bool:
    """Whether a tool has no effect and reads nothing, whatever its arguments."""
    return built_in(tool).classes == "local"
