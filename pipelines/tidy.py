from crawler import DropItem


class DropEmpty:
    """Leave out items in which no selector found anything."""

    def process_item(self, item):
        if all(value is None for value in dict(item).values()):
            raise DropItem("every field is empty")
        return item
