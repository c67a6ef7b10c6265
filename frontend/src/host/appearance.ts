/** Takes the theme and the fonts from TensorBoard's page, which has the same origin as the frame. */

export function followTheme(): void {
  const host = window.parent.document.body;
  const apply = () => document.documentElement.classList.toggle("dark", host.classList.contains("dark-mode"));
  new MutationObserver(apply).observe(host, { attributeFilter: ["class"] });
  apply();
}

/** TensorBoard's rules for Roboto. Their URLs ignore `--path_prefix`, so they are made relative to the frame. */
export function hostFonts(): string {
  return [...window.parent.document.querySelectorAll("style")]
    .flatMap((style) => style.textContent?.match(/@font-face\s*{[^}]*}/g) ?? [])
    .join("")
    .replaceAll("url(/font-roboto/", "url(../../../font-roboto/");
}
