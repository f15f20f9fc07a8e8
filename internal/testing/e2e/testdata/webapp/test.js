const assert = require("node:assert");

fetch("http://localhost:3000", { method: "POST" })
  .then((response) => response.text())
  .then((page) => {
    assert.match(page, /Guests: 2/);
    console.log("the tests pass");
  });
