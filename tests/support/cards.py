"""A character card, and pictures that carry one."""

import base64
import json

from PIL import Image, PngImagePlugin

CARD = {
    "name": "Old Marta",
    "description": "{{char}} ferries {{user}} across the river.",
    "personality": "Gruff",
    "first_mes": "Step aboard, <USER>.",
    "mes_example": "<START>\n{{char}}: Mind the oar.",
    "post_history_instructions": "Never swim.",
    "extensions": {"talkativeness": "0.9", "someone-elses": {"kept": True}},
    "character_book": {"entries": [{"keys": ["toll"], "content": "{{char}} charges a coin.", "uid": 7}]},
}


def png(path, **chunks):
    info = PngImagePlugin.PngInfo()
    for key, card in chunks.items():
        info.add_text(key, base64.b64encode(json.dumps(card).encode()).decode())
    Image.new("RGB", (8, 8), "red").save(path, pnginfo=info)
    return path
