"""Slash commands, their autocomplete, and the buttons and modal that answers can carry."""

import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import discord

from bot.discord.content import attachments_of, with_dates
from bot.discord.definitions import UPLOAD
from bot.discord.failures import report_failure
from bot.discord.gateway import DiscordGateway
from bot.discord.markdown import for_discord
from bot.discord.places import DISCORD, ask, place_of
from bot.discord.posting import fits
from bot.discord.roles import AgentRoles
from bot.wiring import App
from commands.framework.declare import Answer, Confirmation, Form, Reply
from commands.framework.inbox import FAILED
from commands.framework.registry import BY_NAME
from engine.chat.gateway import Incoming, Refused, Unreachable
from engine.chat.people import fold
from engine.chat.profiles import zone_of_author
from engine.chat.splitting import split

log = logging.getLogger(__name__)

_MODAL_FIELDS, _MODAL_CHARACTERS = 5, 4000
_BUTTON_SECONDS = 600
Press = Callable[[Any], Awaitable[None]]


def _invocation(data: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Return the full name of the command that was invoked, and its options."""
    options = data.get("options", [])
    if options and options[0]["type"] == discord.AppCommandOptionType.subcommand.value:
        return f"{data['name']} {options[0]['name']}", options[0].get("options", [])
    return data["name"], options


@dataclass(frozen=True)
class Interactions:
    """Runs slash commands and shows their answers."""

    gateway: DiscordGateway
    roles: AgentRoles
    app: App

    async def handle(self, interaction: Any) -> None:
        """Run a slash command, or answer a request for autocompletion."""
        if interaction.type == discord.InteractionType.application_command:
            await self._guarded(self._command, interaction)
        elif interaction.type == discord.InteractionType.autocomplete:
            try:
                await self._autocomplete(interaction)
            except (Refused, Unreachable) as error:  # the client says that it could not load the options
                log.warning("Names could not be suggested: %s", error)

    async def _guarded(self, handler: Press, interaction: Any) -> None:
        """Handle a command, a button or a form, and tell the person if that fails."""
        try:
            await handler(interaction)
            return
        except (Refused, Unreachable) as error:
            log.warning("A slash command could not be answered: %s", error)
            notice = f"That could not be done: {error}"
        except Exception:  # its text could hold a prompt or a memory
            log.exception("A slash command failed.")
            notice = FAILED
        if interaction.response.is_done():  # otherwise Discord itself says that the interaction failed
            await report_failure(self.gateway, self.app, interaction, notice)

    async def _serves(self, interaction: Any) -> bool:
        # An app that is installed on an account can be called in DMs with other people, whom Discord does not name.
        if interaction.context.private_channel:
            return False
        return await self.gateway.serves(interaction.channel, interaction.user)

    def _incoming(self, interaction: Any, files: list[Any] | None = None) -> Incoming:
        return Incoming(
            place_of(interaction.channel, interaction.user.display_name),
            self.gateway.author(interaction.user),
            str(interaction.id),
            "",
            self.app.clock(),
            attachments=attachments_of(files or []),
            unseen=True,
        )

    async def _autocomplete(self, interaction: Any) -> None:
        typed = next(
            (fold(option["value"]) for option in _invocation(interaction.data)[1] if option.get("focused")), ""
        )
        served = await self._serves(interaction)
        agents = self.app.roster.available(place_of(interaction.channel)) if served else []
        names = [agent.name for agent in agents if typed in fold(agent.name)][:25]
        await ask(interaction.response.autocomplete([discord.app_commands.Choice(name=n, value=n) for n in names]))

    async def _command(self, interaction: Any) -> None:
        name, options = _invocation(interaction.data)
        command = BY_NAME.get(name)
        private = not (command and command.announced)
        # Before any other work: the token dies after three seconds.
        await ask(interaction.response.defer(ephemeral=private, thinking=True))
        if not command or not await self._serves(interaction):
            await self._show(interaction, Reply("Coterie does not serve that here. Ask its operator."), private)
            return
        zone = await zone_of_author(self.app.db, DISCORD, str(interaction.user.id), self.app.settings.zone)
        values = {
            option["name"]: with_dates(str(option["value"]), zone) for option in options if option["name"] != UPLOAD
        }
        for name in values.keys() & {"channels", "to"}:
            values[name] = re.sub(r"<#(\d+)>", r" #\1 ", values[name])
        uploads = interaction.data.get("resolved", {}).get("attachments", {}).values()
        files = [discord.Attachment(data=upload, state=interaction.client._connection) for upload in uploads]
        await self._show(
            interaction, await self.app.inbox.invoke(self._incoming(interaction, files), command, values), private
        )
        if command.beyond_thread:
            await self._sync_roles()

    async def _sync_roles(self) -> None:
        for guild in self.gateway.guilds():
            await self.roles.sync(guild)

    async def _show(self, interaction: Any, answer: Answer, private: bool = True) -> None:
        extras: dict[str, Any] = {}
        text = answer.text
        if isinstance(answer, Confirmation):
            text, extras["view"] = answer.question, self._confirm_buttons(answer)
        elif isinstance(answer, Form):
            extras["view"] = self._form_button(answer)
        elif answer.file:
            text, extras["file"] = text or answer.file.name, discord.File(BytesIO(answer.file.data), answer.file.name)
        if not text:
            with suppress(Refused):
                await ask(interaction.delete_original_response())
        parts = split(for_discord(text), fits)
        for number, part in enumerate(parts, start=1):
            try:
                await ask(
                    interaction.followup.send(part, ephemeral=private, **(extras if number == len(parts) else {}))
                )
            except (Refused, Unreachable) as error:
                log.warning("The answer to a slash command could not be sent: %s", error)
                # Buttons work only where they were asked for, so a question is not passed on.
                rest = Reply("\n".join(parts[number - 1 :]), answer.file) if isinstance(answer, Reply) else None
                notice = f"Your command ran, but its answer could not be shown. {error}"
                await report_failure(self.gateway, self.app, interaction, notice, rest)
                return

    def _buttons(self, *buttons: tuple[str, Any, Press]) -> Any:
        view = discord.ui.View(timeout=_BUTTON_SECONDS)
        for label, style, press in buttons:
            button = discord.ui.Button(label=label, style=style)
            button.callback = partial(self._guarded, press)
            view.add_item(button)
        return view

    def _confirm_buttons(self, confirmation: Confirmation) -> Any:
        """Return Confirm and Cancel buttons. They go on a private message, so only the asker can press them."""

        async def confirm(press: Any) -> None:
            view.stop()
            await ask(press.response.edit_message(view=None))
            await self._show(press, await self.app.inbox.confirm(self._incoming(press), confirmation))
            await self._sync_roles()

        async def cancel(press: Any) -> None:
            view.stop()
            await ask(press.response.edit_message(content="Nothing was changed.", view=None))

        view = self._buttons(
            ("Confirm", discord.ButtonStyle.danger, confirm), ("Cancel", discord.ButtonStyle.secondary, cancel)
        )
        return view

    def _form_button(self, form: Form) -> Any:
        """Return a button that opens the form as a modal.

        A modal must be an interaction's first response, and a command's first response is always its deferral.
        """
        fields = dict([item for item in form.fields.items() if len(item[1]) <= _MODAL_CHARACTERS][:_MODAL_FIELDS])

        async def open_modal(press: Any) -> None:
            modal = discord.ui.Modal(title=form.title[:45], timeout=3600)
            inputs = {
                name: discord.ui.TextInput(
                    label=name.title(), custom_id=name, default=value or None, required=False,
                    style=discord.TextStyle.paragraph if name in form.long else discord.TextStyle.short,
                )
                for name, value in fields.items()
            }  # fmt: skip
            for text_input in inputs.values():
                modal.add_item(text_input)

            async def submit(submitted: Any) -> None:
                await ask(submitted.response.defer(ephemeral=True, thinking=True))
                changes = {name: box.value for name, box in inputs.items() if box.value.strip() != fields[name].strip()}
                await self._show(submitted, await self.app.inbox.submit(self._incoming(submitted), form, changes))
                await self._sync_roles()

            modal.on_submit = partial(self._guarded, submit)
            await ask(press.response.send_modal(modal))

        return self._buttons(("Edit", discord.ButtonStyle.primary, open_modal))
