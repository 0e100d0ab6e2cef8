// .ci/run installs these packages, and names their folder in NODE_PATH.
module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "module", globals: require("globals").browser } },
];
