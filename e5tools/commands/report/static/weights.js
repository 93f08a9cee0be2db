// The Weights section: a total for each encoding, and the tensors by size.

const SHOWN_USERS = 3;

const shareBar = (share) =>
  svg("svg", { "aria-hidden": "true" }, svg("rect", { class: "used", width: `${share}%`, height: "100%" }));

function weightsSection(part, { encodings, tensors }) {
  put(
    part("encodings"),
    encodings.map((total) =>
      el(
        "div",
        { class: "card share" },
        el("h3", null, total.name),
        `${total.size} · ${total.share}%`,
        shareBar(total.share),
        dim(total.about),
      ),
    ),
  );
  const input = part("find-weight");
  /** The users that match the filter come first, so that it is clear why the tensor is listed. */
  const users = (tensor) => {
    const sorted = tensor.users.toSorted((one, other) => matches(input, other) - matches(input, one));
    const rest = sorted.slice(SHOWN_USERS);
    const more = el("details", null, el("summary", null, `${thousands(rest.length)} more`), rest.map(dim));
    return [sorted.slice(0, SHOWN_USERS).map(dim), rest.length > 0 && more];
  };
  const columns = [
    ["Stored", (tensor) => el("div", { class: "share" }, tensor.size, shareBar(tensor.share)), "number stored"],
    ["Tensor", (tensor) => [code(tensor.name), dim(tensor.type)], "field"],
    ["Encoding", (tensor) => [tensor.encoding, dim(tensor.note)]],
    ["Used by", users, "field"],
  ];
  const show = () => {
    const wanted = tensors.filter((tensor) => matches(input, tensor.name, tensor.type, tensor.encoding, tensor.users));
    table(part("weights"), columns, wanted, { size: 10 });
  };
  input.addEventListener("input", show);
  show();
}
