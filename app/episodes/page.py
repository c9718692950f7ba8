from common.text import page_head
from episodes import form

page_head(
    "Episodes", "How accurate is it on your data? An *episode* is a small random task; many of them give a fair figure."
)
form.show()
