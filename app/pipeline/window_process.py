"""The process that holds the window of `--show`. It imports nothing of Tercel's, to start fast.

It writes a line "WIDTH HEIGHT" for the largest size to open at, and another whenever the window's
size changes. It reads pictures, each such a line and then RGB bytes, and ends when its input does.
"""

import os
import queue
import sys
import threading

_SHARE_OF_SCREEN = 0.85
_POLL_MILLISECONDS = 8

Picture = tuple[int, int, bytes]


def main(title: str) -> None:
    try:
        import tkinter
    except ImportError:
        print("no tkinter")
        return
    try:
        root = tkinter.Tk(className="tercel")
    except tkinter.TclError:
        print("no display")
        return
    root.withdraw()
    root.title(title)
    photo = tkinter.PhotoImage()
    view = tkinter.Label(root, image=photo, background="black", borderwidth=0, padx=0, pady=0)
    view.pack(fill="both", expand=True)
    for key in ("q", "Q", "<Escape>"):
        root.bind(key, lambda event: root.destroy())
    screen = (root.winfo_screenwidth(), root.winfo_screenheight())
    print(*(int(side * _SHARE_OF_SCREEN) for side in screen), flush=True)
    pictures: queue.Queue[Picture] = queue.Queue(1)

    def draw() -> None:
        if not pictures.empty():
            width, height, rgb = pictures.get()
            ppm = b"P6 %d %d 255 " % (width, height) + rgb
            photo.configure(width=width, height=height, data=ppm, format="ppm")
            if root.state() == "withdrawn":
                root.geometry(f"{width}x{height}")
                root.update_idletasks()
                view.bind("<Configure>", lambda event: print(event.width, event.height, flush=True))
                root.deiconify()
        root.after(_POLL_MILLISECONDS, draw)

    threading.Thread(target=_read, args=[pictures], daemon=True).start()
    draw()
    root.mainloop()


def _read(pictures: "queue.Queue[Picture]") -> None:
    while line := sys.stdin.buffer.readline():
        width, height = map(int, line.split())
        rgb = sys.stdin.buffer.read(width * height * 3)
        if len(rgb) == width * height * 3:
            pictures.put((width, height, rgb))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
    sys.stdout.flush()
    os._exit(0)  # Python would wait for the thread that holds standard input
