from ui import saliency
from ui.text import page_head

head = page_head("Saliency", "Which parts of a photo make it match a class. The brighter a place, the more it counts.")
saliency.show(head)
