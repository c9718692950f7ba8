from common.text import page_head
from saliency import view

head = page_head("Saliency", "Which parts of a photo make it match a class. The brighter a place, the more it counts.")
view.show(head)
