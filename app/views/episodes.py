from ui import episodes
from ui.text import page_head

page_head(
    "Episodes", "How accurate is it on your data? An *episode* is a small random task; many of them give a fair figure."
)
episodes.show()
