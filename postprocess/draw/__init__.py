"""Drawing detections and scenes on a picture."""
