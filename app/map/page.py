from common.text import page_head
from map import view

head = page_head("Map", "Photos that the model finds alike lie close together.")
view.show(head)
