"""The commands for the portal: portal, user and token."""

import json
import sys
from typing import Annotated, Any, Literal

import typer

from ftran.cli.common import (
    HERE,
    MAX_DAYS,
    MAX_ID,
    HomeOption,
    JsonOption,
    LogFormat,
    WholeSentences,
    engine_of,
    opened,
    reporting_any,
    say,
    table,
    when,
)
from ftran.wording import printable

app = typer.Typer()
users = typer.Typer(cls=WholeSentences, help="Add, change and list the portal's users.", no_args_is_help=True)
tokens = typer.Typer(
    cls=WholeSentences, help="Make, list and revoke tokens for the portal's API.", no_args_is_help=True
)
app.add_typer(users, name="user")
app.add_typer(tokens, name="token")

Role = Literal["viewer", "uploader", "operator"]
UserName = Annotated[str, typer.Argument(help="The user's name.", show_default=False)]
Email = Annotated[str | None, typer.Option(help="The user's address, for upload reports and single sign-on.")]
RequestTypes = Annotated[
    list[str] | None,
    typer.Option("--request-type", help="Limit the user to this request type. By default they have all."),
]
Entities = Annotated[
    list[str] | None,
    typer.Option(
        "--entity",
        help="Limit the user to this entity's history. A user with limited request types otherwise "
        "sees none.",
    ),
]


@app.command()
def portal(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on, instead of `portal.host`.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port to listen on, instead of `portal.port`. 0 picks a free one."
        ),
    ] = None,
    log_format: LogFormat = "text",
    home: HomeOption = HERE,
) -> None:
    """Serve the web portal and the API, and apply uploads, until stopped.

    There is no default account, so add a user first.
    """
    from ftran.hosting import use_log_format
    from ftran.portal.server import serve

    use_log_format(log_format)
    with reporting_any():
        engine = engine_of(home)
        serve(engine.home, f"portal as {engine.actor}", host, port)


@users.command("add")
def add_user(
    name: UserName,
    role: Annotated[
        Role,
        typer.Option(
            show_default=False,
            help="A viewer reads, an uploader also sends files and records, and an operator also approves, "
            "corrects and undoes them.",
        ),
    ],
    email: Email = None,
    request_types: RequestTypes = None,
    entities: Entities = None,
    oidc: Annotated[
        bool, typer.Option("--oidc", help="Sign in through OpenID Connect, matched by --email.")
    ] = False,
    no_password: Annotated[
        bool, typer.Option("--no-password", help="Set no password, for a system that uses a token.")
    ] = False,
    home: HomeOption = HERE,
) -> None:
    """Add a user.

    The password, of 12 to 1,024 characters, is prompted for or read from stdin.
    """
    from ftran.portal.access import accounts

    with opened(home) as engine:
        columns = {"email": email, "request_types": request_types, "entities": entities, "uses_oidc": oidc}
        password_hash = None if oidc or no_password else _new_password_hash()
        accounts.add_account(
            engine.connection, engine.home, engine.actor, name, role, password_hash=password_hash, **columns
        )
    say(f"Added {accounts.usual_name(name)}, with the role {role}.")


@users.command("edit")
def edit_user(
    name: UserName,
    role: Annotated[Role | None, typer.Option(help="The new role.")] = None,
    email: Email = None,
    request_types: RequestTypes = None,
    entities: Entities = None,
    unlimited: Annotated[
        bool,
        typer.Option(
            "--unlimited", help="Remove the request type and entity limits that are not given here."
        ),
    ] = False,
    oidc: Annotated[
        bool | None,
        typer.Option(help="Turn single sign-on on or off. --oidc also forgets the linked identity."),
    ] = None,
    no_password: Annotated[bool, typer.Option("--no-password", help="Remove the password.")] = False,
    home: HomeOption = HERE,
) -> None:
    """Change a user, and sign them out.

    A list that you give replaces the old one.
    """
    given = {
        "role": role,
        "email": email,
        "request_types": request_types,
        "entities": entities,
        "uses_oidc": oidc,
    }
    columns: dict[str, Any] = {"request_types": None, "entities": None} if unlimited else {}
    columns |= {"password_hash": None} if no_password else {}
    columns |= {column: value for column, value in given.items() if value is not None}
    _change(home, name, "is changed, and signed out" if columns else "is signed out", **columns)


@users.command()
def passwd(name: UserName, home: HomeOption = HERE) -> None:
    """Set a user's password, and sign them out.

    It is prompted for or read from stdin. Their tokens keep working.
    """
    from ftran.portal.access import accounts

    with opened(home) as engine:
        accounts.get(engine.connection, name)
        password_hash = _new_password_hash()
    _change(home, name, "has a new password, and is signed out", password_hash=password_hash)


@users.command()
def disable(name: UserName, home: HomeOption = HERE) -> None:
    """Block a user and their tokens immediately."""
    _change(home, name, "is disabled", disabled=True)


@users.command()
def enable(name: UserName, home: HomeOption = HERE) -> None:
    """Unblock a user and their tokens."""
    _change(home, name, "is enabled", disabled=False)


@users.command("list")
def list_users(as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """List the users, with their roles and limits."""
    from ftran.portal.access import accounts

    with opened(home) as engine:
        found = accounts.list_accounts(engine.connection)
    rows = []
    for account in found:
        user = account.user
        ways = [way for way, has in (("password", account.password_hash), ("oidc", account.uses_oidc)) if has]
        if as_json:
            say(json.dumps(vars(user) | {"signs_in_with": ways, "disabled": account.disabled}))
        entities = ", ".join(user.entities or ["none" if user.request_types else "all"])
        limits = (", ".join(user.request_types or ["all"]), entities)
        rows.append(
            (user.name, user.role, user.email, *limits, "disabled" if account.disabled else ", ".join(ways))
        )
    if not as_json:
        heads = ("Name", "Role", "Email", "Request types", "Entities", "Sign-in")
        say(*table(heads, rows) if rows else ["No users. Add one with `ftran user add`."])


@tokens.command("add")
def add_token(
    user: UserName,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "",
    days: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_DAYS, help="Expire it after this many days. By default it never expires."
        ),
    ] = None,
    home: HomeOption = HERE,
) -> None:
    """Create an API token that acts as the user.

    It is printed only once.
    """
    from ftran.portal.access import accounts

    with opened(home) as engine:
        token_id, token = accounts.add_token(engine.connection, engine.actor, user, label, days)
    typer.echo(f"This is token {token_id}. Keep it now: it cannot be shown again.", err=True)
    say(token)


@tokens.command("list")
def list_tokens(as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """List the tokens, without their secrets."""
    import msgspec

    from ftran.portal.access import accounts

    with opened(home) as engine:
        found = accounts.list_tokens(engine.connection)
    if as_json:
        return say(*(json.dumps(msgspec.to_builtins(token)) for token in found))
    rows = [
        (t.token_id, t.name, t.label, *map(when, (t.created_at, t.last_used_at, t.expires_at, t.revoked_at)))
        for t in found
    ]
    heads = ("Id", "User", "Label", "Made", "Last used", "Expires", "Revoked")
    say(*table(heads, rows) if rows else ["No tokens. Make one with `ftran token add`."])


@tokens.command()
def revoke(
    token_id: Annotated[
        int, typer.Argument(min=1, max=MAX_ID, help="The token's id, as `ftran token list` shows it.")
    ],
    home: HomeOption = HERE,
) -> None:
    """Revoke a token immediately."""
    from ftran.portal.access import accounts

    with opened(home) as engine:
        accounts.revoke_token(engine.connection, engine.actor, token_id)
    say(f"Token {token_id} is revoked.")


def _change(home: HomeOption, name: str, done: str, **columns: Any) -> None:
    from ftran.portal.access import accounts

    with opened(home) as engine:
        accounts.change(engine.connection, engine.home, engine.actor, name, **columns)
    say(f"{printable(name)} {done}.")


def _new_password_hash() -> str:
    from ftran.portal.access import accounts

    if sys.stdin.isatty():
        return accounts.hash_password(
            typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        )
    return accounts.hash_password(sys.stdin.readline().rstrip("\r\n"))
