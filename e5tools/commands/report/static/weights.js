// The Weights section, from what weights.py lists.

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
  const columns = [
    ["Stored", (tensor) => el("div", { class: "share" }, tensor.size, shareBar(tensor.share)), "number"],
    ["Tensor", (tensor) => [code(tensor.name), dim(tensor.type)], "field"],
    ["Encoding", (tensor) => [tensor.encoding, dim(tensor.note)]],
    ["Used by", (tensor) => tensor.users.map(dim), "field"],
  ];
  const input = part("find-weight");
  const show = () => {
    const wanted = tensors.filter((tensor) => matches(input, tensor.name, tensor.encoding, tensor.users));
    table(part("weights"), columns, wanted, { size: 10 });
  };
  input.addEventListener("input", show);
  show();
}
