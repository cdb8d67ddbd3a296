"""Write the search index as a script, which a page may load from disk."""

import json
from pathlib import Path
from typing import Any

from mkdocs.plugins import event_priority


@event_priority(-100)  # after the search plugin has written its index
def on_post_build(config: Any) -> None:
    folder = Path(config.site_dir, "search")
    sections = json.loads((folder / "search_index.json").read_bytes())["docs"]
    (folder / "sections.js").write_text(f"const SECTIONS = {json.dumps(sections)};\n")
