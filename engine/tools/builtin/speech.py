"""Text-to-speech. Piper is under the GPL, so it is only ever run as a separate program."""

import asyncio
import re
import shutil
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from config.errors import CoterieError
from config.tools import SpeechSettings
from engine.chat.agents import Agent, Roster
from engine.chat.gateway import File
from engine.chat.messages import Message, get_message
from engine.chat.outbox import Outbox, outbox_lane
from engine.language.en import tool_cues
from engine.models.extras import ask_once
from engine.models.usage import Meter
from engine.storage.database import Database, Transaction
from engine.tools.builtin.media import order
from engine.tools.calls import calls_for_unscoped
from engine.tools.tool import FILE_BYTES, Result, Tool, ToolContext, parameters
from engine.work.jobs import Job, Jobs
from engine.work.progress import ignore_progress
from engine.work.worker import Call

VOICE = "voice"
_SECONDS = 120
_CHARACTERS = 2000
"""The longest text to speak. It lasts about two minutes, which as WAV is within the platforms' upload limits."""
_VOICES = "rhasspy/piper-voices"


class Finder:
    """Downloads Piper voices, in a child process."""

    def voice(self, call: Call, name: str) -> str:
        """Download the named voice if necessary, and return the path of its model."""
        from engine.models.hub import fetch

        if not (parts := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)):
            raise CoterieError(f"{name} is no Piper voice. Name one as in en_GB-cori-high, or give an .onnx file.")
        path = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{name}.onnx"
        return str(fetch(_VOICES, [path, f"{path}.json"], call.report)[0])


def _speakable(text: str) -> str:
    text = re.sub(r"(?s)```.*?```|<?https?://\S+", "", text)
    return " ".join(re.sub(r"[*_`#>~|]", "", text).split())[:_CHARACTERS]


@dataclass(frozen=True)
class Speech:
    """Reads agents' replies aloud on request."""

    db: Database
    outbox: Outbox
    meter: Meter
    jobs: Jobs
    roster: Roster
    settings: SpeechSettings
    home: Path

    async def record(self, agent: Agent, text: str) -> File:
        """Return an audio file of the text in the agent's voice."""
        settings, voice = self.settings, agent.voice or self.settings.voice
        if not (text := _speakable(text)):
            raise CoterieError("There is nothing in that to say aloud.")
        if not settings.base_url:
            return File("speech.wav", await self._piper(voice or "en_US-ljspeech-medium", text))
        body = {"model": settings.model, "input": text, "voice": voice or "alloy", "response_format": "mp3"}
        return File("speech.mp3", await order(self.meter, settings, "/audio/speech", body))

    def program(self) -> str:
        """Return the path of the Piper program, or raise `CoterieError` if it is not installed."""
        name = self.settings.piper
        found = (
            shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent) or shutil.which(self.home / name)
        )
        if not found:
            raise CoterieError("Piper is not installed. Run `pipx install piper-tts`, or set speech.base_url.")
        return str(found)

    async def _piper(self, voice: str, text: str) -> bytes:
        program, model = self.program(), str(self.home / voice)
        if not voice.endswith(".onnx"):
            model = await ask_once(
                "The voice", "engine.tools.builtin.speech:Finder", {}, "voice", ignore_progress, name=voice
            )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "speech.wav")
            process = await asyncio.create_subprocess_exec(
                program, "-m", model, "-f", path, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL
            )
            try:
                await process.communicate(text.encode())
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
            if process.returncode or not await asyncio.to_thread(path.exists):
                raise CoterieError("Piper failed. Check the voice, which needs its .onnx.json beside it.")
            if len(data := await asyncio.to_thread(path.read_bytes)) > FILE_BYTES:
                raise CoterieError("That is too long to be posted as speech.")
            return data

    async def _speak(self, context: ToolContext, text: str = "") -> Result:
        if not text.strip() and not context.depth:
            if not self.settings.base_url:
                self.program()
            return Result("Your reply will be read aloud, so simply write it.", "will answer aloud.")
        return Result("The recording has been posted.", "spoke.", files=[await self.record(context.agent, text)])

    async def after(self, tx: Transaction, line: Message) -> None:
        """Queue a job to read an agent's reply aloud after it is posted, if a `speak` call asked for that."""
        for call in await calls_for_unscoped(tx, line.agent_id or 0, [line.reply_to or 0]):
            if (call.tool, call.stage) == ("speak", "done") and not call.arguments.get("text", "").strip():
                ids = {"thread": line.thread_id, "line": line.id, "call": call.id}
                await self.jobs.add(tx, VOICE, f"{VOICE}:{line.id}", lane=outbox_lane(line.thread_id), ids=ids)

    async def read_out(self, job: Job) -> None:
        """Run the job that records a reply, and post the recording or the reason that there is none."""
        db, data = self.db, None
        line = await get_message(db, job.ids["line"])
        if line and (agent := self.roster.get(line.agent_id)):
            try:
                async with asyncio.timeout(_SECONDS):
                    file = await self.record(agent, line.text)
                text, data = file.name, file.data
            except (CoterieError, TimeoutError) as error:
                text = f"{agent.name} could not speak. {str(error) or 'It took too long.'}"
        async with db.transaction() as tx:
            if await self.jobs.finish(tx, job) and line and agent and await get_message(tx, line.id):
                await self.outbox.put(tx, line.thread_id, f"call:{job.ids['call']}:{job.key}", text, file=data)

    def tool(self) -> Tool:
        """Return the `speak` tool."""
        return Tool(
            "speak",
            "Say something aloud, as a recording. With an empty text, your own coming answer is read aloud.",
            parameters({"text": "The exact words, if the message gives them. Otherwise empty."}),
            self._speak,
            cue=tool_cues.SPEAK,
            likes=("say that out loud", "send me a voice message"),
            examples=[
                ("tell me a riddle, as a voice note", {"text": ""}),
                ("read 'mind the bees' aloud", {"text": "mind the bees"}),
            ],
            patience=5,
        )
