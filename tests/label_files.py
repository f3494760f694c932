"""Small data sets in each format, in the current folder."""

import json
from pathlib import Path

from fakes import picture

BOX = [16, 12, 48, 36]  # on a picture of 64×48
ROW = "0 0.5 0.5 0.5 0.5\n"


def put(files):
    """Write each text, bytes or JSON value. None makes a picture."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            picture(path)
        else:
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())


def voc(name, extra="", box="<xmin>17</xmin><ymin>13</ymin><xmax>48</xmax><ymax>36</ymax>"):
    inside = f"<name>cat</name>{extra}" + (f"<bndbox>{box}</bndbox>" if box else "")
    return f"<annotation><filename>{name}</filename><object>{inside}</object></annotation>"


def coco(*names, image=None, **annotation):
    return {
        "images": [{"id": number, "file_name": name, **(image or {})} for number, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": number, "category_id": 1, "bbox": [16, 12, 32, 24], **annotation}
            for number in range(len(names))
        ],
    }


def labelme(name, *shapes, **document):
    rectangle = {"label": "cat", "shape_type": "rectangle", "points": [BOX[:2], BOX[2:]]}
    return {"imagePath": name, "shapes": [rectangle | shape for shape in shapes or [{}]], **document}


def table(*names):
    return "file,label,xmin,ymin,xmax,ymax\n" + "".join(f"{name},cat,16,12,48,36\n" for name in names)


def imglab(name, label="cat", box="top='12' left='16' width='32' height='24'"):
    image = f"<image file='{name}'><box {box}><label>{label}</label></box></image>"
    return f"<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><images>{image}</images></dataset>"


def stems(dataset):
    return [image.path.stem for image in dataset.images]
