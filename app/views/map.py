from ui import map_page
from ui.text import page_head

head = page_head("Map", "Photos that the model finds alike lie close together.")
map_page.show(head)
