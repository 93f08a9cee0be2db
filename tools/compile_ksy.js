// Reads a .ksy as JSON on stdin and prints the code that Kaitai Struct makes of it. The compiler has no command.
const compiler = require("kaitai-struct-compiler");

const spec = JSON.parse(require("fs").readFileSync(0, "utf8"));
compiler.compile(process.argv[2] || "python", spec, null, false).then(
  (files) => process.stdout.write(Object.values(files).join("\n")),
  (error) => {
    console.error(String(error));
    process.exit(1);
  },
);
