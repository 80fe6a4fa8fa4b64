// Building the page. Text only ever enters as text nodes, so no name can become markup.

export const find = (selector, within = document) => within.querySelector(selector);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Leaves what is unchanged alone, so that selected text stays selected.
export function fill(element, ...children) {
  const fresh = element.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

// Without any login in the page's own address, which fetch would refuse.
export const address = (path) => new URL(path, location.origin + location.pathname).href;
